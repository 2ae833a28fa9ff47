"""Compiles terms to native code, through LLVM."""
