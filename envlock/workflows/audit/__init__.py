"""`audit`: known vulnerabilities, each with the smallest upgrade that mends it."""
