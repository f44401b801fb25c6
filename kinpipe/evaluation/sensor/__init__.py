"""Heart-rate accuracy against a contact sensor."""
