"""Local copies of what the API server holds, kept current by shared informers."""
