"""The text classifier that labels dialogue acts, or any labelled column."""
