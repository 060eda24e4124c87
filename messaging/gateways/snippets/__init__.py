"""Programs that show how to reach a queue or topic, for the console to offer.

Names are users' text, so each is quoted for the language that it lands in. No secret is included:
every program reads its password from WAYPOST_PASSWORD.
"""
