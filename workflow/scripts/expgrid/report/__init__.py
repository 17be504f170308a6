"""From records to what people read: metrics, tables and status."""
