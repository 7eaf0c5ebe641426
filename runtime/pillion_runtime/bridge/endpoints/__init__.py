"""The bridge's HTTP side: who may call, and what each protocol era means."""
