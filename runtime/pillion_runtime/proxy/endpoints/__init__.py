"""The routes that agents call, in each era and over each transport."""
