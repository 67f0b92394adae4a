"""The two ends of `trimtab cp`. Each runs where its files are, in a pod or on the user's machine.

The sender writes a `Header`, a line that lists the files, and then each file with its SHA-256. So
the receiver can refuse a copy before it begins, and can tell a whole file from a part.
"""
