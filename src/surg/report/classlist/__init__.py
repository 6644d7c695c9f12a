"""The class list in the terminal, as JSON, as pages and as a workbook."""
