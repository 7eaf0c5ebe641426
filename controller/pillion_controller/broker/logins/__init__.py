"""Each user's own login to an MCPServer: its link, its record, its refresh and its end.

The steps are those of `pillion_controller.oauth`, run on a UserLogin in place of a token Secret.
"""
