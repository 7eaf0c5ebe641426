"""Logs, metrics and traces, made from plain values."""
