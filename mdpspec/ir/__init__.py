"""The intermediate representation (IR): a typed, scalar program, and the interpreter that defines its meaning."""
