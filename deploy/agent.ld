/* A panic aborts, so nothing reads the tables for unwinding. The compiler still leaves some. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
