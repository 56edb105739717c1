package io.weirgate.internal;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.function.BiConsumer;

/**
 * A decision as {@code raw_decision.rs} writes it: nine numbers, then its headers and its encoded form.
 * It is one array, because building objects from native code takes longer than deciding.
 */
record RawDecision(byte[] bytes) {
    private static final VarHandle LONGS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
    private static final int NUMBERS = 9;

    private long number(int index) {
        return (long) LONGS.get(bytes, index * Long.BYTES);
    }

    int status() {
        return (int) number(0);
    }

    boolean degraded() {
        return number(1) != 0;
    }

    long delayMs() {
        return number(2);
    }

    /** Negative if no limit applied. */
    long remaining() {
        return number(3);
    }

    /** The part of the delay that the latest engine asks for. */
    long waitMs() {
        return number(4);
    }

    boolean countsBytes() {
        return number(5) != 0;
    }

    /** The handle of a {@link Hold}, or 0. */
    long hold() {
        return number(6);
    }

    private int headersEnd() {
        return (int) number(7);
    }

    boolean hasTicket() {
        return number(8) != 0;
    }

    /** Each name and each value is on a line of its own. */
    void eachHeader(BiConsumer<String, String> visitor) {
        int first = NUMBERS * Long.BYTES;
        String lines = new String(bytes, first, headersEnd() - first, StandardCharsets.ISO_8859_1);
        for (int start = 0; start < lines.length();) {
            int nameEnd = lines.indexOf('\n', start);
            int valueEnd = lines.indexOf('\n', nameEnd + 1);
            visitor.accept(lines.substring(start, nameEnd), lines.substring(nameEnd + 1, valueEnd));
            start = valueEnd + 1;
        }
    }

    /** The whole decision, in a form that only the engine reads. */
    byte[] encoded() {
        return Arrays.copyOfRange(bytes, headersEnd(), bytes.length);
    }
}
