# Counting with perf events.
