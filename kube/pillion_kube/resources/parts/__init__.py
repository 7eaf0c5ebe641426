"""The parts from which the specs of the kinds are made."""
