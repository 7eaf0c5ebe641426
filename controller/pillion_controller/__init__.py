"""The controller: resolves references, renders configs, probes servers and writes status."""
