"""What an agent or a command may touch. There are two guards.

A `Policy` answers an agent's requests, by their kind and by `PathRules`. It needs no kernel, but
holds only an agent that asks. A `Sandbox` has the kernel hold a process to an `Access`.
"""
