"""The arithmetic of scores, error rates, distortion and intervals."""
