"""Text, tables, plots and pages. Nothing here knows of any one feature."""
