"""The database, its keys, the audit trail and backups."""
