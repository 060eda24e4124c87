"""The console's one table."""

from django.db import models


class Submission(models.Model):
    """A form that has been sent, so that sending it again does nothing more."""

    key = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField(auto_now_add=True, db_index=True)
    landing = models.TextField(blank=True)  # where it led; empty while it is being handled
