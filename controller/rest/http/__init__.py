"""The transport to a real server: HTTP/1.1 on the event loop's own connections.

llhttp parses the replies, through httptools. A general client, even aiohttp's, spends so much CPU
on each request that a controller on it costs more than one in Go.
"""
