"""From a pod to its patch or its refusal, with no I/O."""
