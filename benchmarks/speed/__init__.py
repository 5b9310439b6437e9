"""gtmn beside OpenNMT-py at the paper's size. docs/performance.md has the command and the figures."""
