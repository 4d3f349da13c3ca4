"""What the commands print: lines, tables, bars and JSON."""
