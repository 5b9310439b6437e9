# The defaults, all listed in docs/configuration.md.
{}
