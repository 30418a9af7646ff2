"""MASt3R, and Online3R's test-time prompt tuning."""
