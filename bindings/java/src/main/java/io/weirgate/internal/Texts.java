package io.weirgate.internal;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * A list of texts in one array, which {@code texts.rs} reads. As strings, each would cost several calls into the JVM.
 */
final class Texts {
    /** Ends each text. UTF-8 never has this byte. */
    private static final byte END = (byte) 0xFF;

    private byte[] bytes = new byte[64];
    private int length;

    /** Null is added as empty. */
    Texts add(String text) {
        byte[] encoded = text == null ? new byte[0] : text.getBytes(StandardCharsets.UTF_8);
        if (length + encoded.length >= bytes.length) {
            bytes = Arrays.copyOf(bytes, 2 * length + encoded.length + 1);
        }
        System.arraycopy(encoded, 0, bytes, length, encoded.length);
        length += encoded.length;
        bytes[length++] = END;
        return this;
    }

    byte[] toArray() {
        return Arrays.copyOf(bytes, length);
    }
}
