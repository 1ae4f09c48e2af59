"""The pure core: records, features, the ledger, counts and scoring. Nothing here does I/O."""
