"""The data contracts that all packages share: column names, counters, result rows and run metadata."""
