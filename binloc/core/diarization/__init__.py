"""Who spoke when: seats are found from the whole recording, and then each step is asked who is present."""
