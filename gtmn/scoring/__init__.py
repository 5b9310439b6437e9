"""Scores of responses, from any system: metrics, significance, the report and the rating kit."""
