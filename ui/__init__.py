"""The web page of `trimtab ui`. It knows no feature, and draws what their summaries say."""
