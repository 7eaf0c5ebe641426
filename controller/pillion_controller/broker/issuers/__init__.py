"""Verifying users' JWTs against the issuers that the chart lists."""
