"""Other systems' names, as thin adapters over the core. docs/differences.md lists where they depart."""
