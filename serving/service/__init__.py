"""Enrolment, verification and administration, whether by HTTP or by command."""
