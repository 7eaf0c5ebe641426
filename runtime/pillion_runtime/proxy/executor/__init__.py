"""A pod that serves several Agents and runs their Queries. No other pod loads this."""
