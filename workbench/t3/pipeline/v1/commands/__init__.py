"""Commands become events. `decider` lists them; nothing here does I/O."""
