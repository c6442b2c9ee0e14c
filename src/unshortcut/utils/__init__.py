"""What any program needs: errors, messages, files, a cache, threads and a cluster."""
