"""What users ask for: labels, units and configuration."""
