"""Moving messages between Redis and the spool, and acting on them wherever they are.

Any node may do any of this at any time. A change to a part applies only if the part is as the node
read it, so whoever loses a race looks again.
"""
