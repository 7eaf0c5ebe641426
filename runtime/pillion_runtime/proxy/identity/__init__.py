"""Whom a request acts for, and with which token. Nothing here is imported until it is used."""
