"""Stand-ins for python-crfsuite and sklearn-crfsuite. docs/migration.md lists the differences."""
