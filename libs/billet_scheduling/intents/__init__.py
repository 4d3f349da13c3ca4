"""Applying what operators and requesters ask for. Each checks everything before it writes."""
