"""The loader: epochs, fetching and collating."""
