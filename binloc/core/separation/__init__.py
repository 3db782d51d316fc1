"""Split a binaural mixture into one stereo image for each talker, given where the talkers are.

Axes throughout: S talkers, F subbands, T frames. docs/separation.md describes the method.
"""
