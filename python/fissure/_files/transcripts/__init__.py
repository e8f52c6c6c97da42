"""The one reader of conversations: for live replies, logs, traces and seeds."""
