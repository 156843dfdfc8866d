"""From property records, maps and pictures to a complete building inventory."""
