package io.weirgate.internal;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** A question that is being written, and then its answer, in the fields of {@code wire.rs}. */
final class Message {
    private static final VarHandle INT = MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.LITTLE_ENDIAN);
    private static final VarHandle LONG = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

    private byte[] bytes;
    private int position;

    Message(int operation, int capacity) {
        bytes = new byte[capacity];
        bytes[position++] = (byte) operation;
    }

    /** Replaces the question with its answer, and returns the answer's kind. */
    int send() {
        bytes = Native.call(bytes, position, bytes.length);
        position = 0;
        return bytes[position++];
    }

    private int reserve(int length) {
        int start = position;
        position += length;
        if (position > bytes.length) {
            bytes = Arrays.copyOf(bytes, Math.max(position, 2 * bytes.length));
        }
        return start;
    }

    Message flag(boolean flag) {
        int start = reserve(1);
        bytes[start] = (byte) (flag ? 1 : 0);
        return this;
    }

    boolean flag() {
        return bytes[position++] != 0;
    }

    Message number(long number) {
        int start = reserve(Long.BYTES);
        LONG.set(bytes, start, number);
        return this;
    }

    long number() {
        position += Long.BYTES;
        return (long) LONG.get(bytes, position - Long.BYTES);
    }

    Message text(String text) {
        byte[] encoded = text.getBytes(StandardCharsets.UTF_8);
        int start = reserve(Integer.BYTES + encoded.length);
        INT.set(bytes, start, encoded.length);
        System.arraycopy(encoded, 0, bytes, start + Integer.BYTES, encoded.length);
        return this;
    }

    String text() {
        int length = (int) INT.get(bytes, position);
        position += Integer.BYTES + length;
        return length == 0 ? "" : new String(bytes, position - length, length, StandardCharsets.UTF_8);
    }

    Message optionalText(String text) {
        return text == null ? flag(false) : flag(true).text(text);
    }

    List<String> texts() {
        List<String> texts = new ArrayList<>();
        while (flag()) {
            texts.add(text());
        }
        return List.copyOf(texts);
    }

    Message headers(List<Header> headers) {
        for (Header header : headers) {
            flag(true).text(header.name()).text(header.value());
        }
        return flag(false);
    }

    List<Header> headers() {
        List<Header> headers = new ArrayList<>();
        while (flag()) {
            headers.add(new Header(text(), text()));
        }
        return headers;
    }

    /** Adds one item to a list of attributes, unless its value is null. */
    Message attribute(String name, Object value) {
        return value == null ? this : flag(true).text(name).text(Values.attribute(name, value));
    }

    /** Adds these to a list of attributes, and ends it. */
    Message attributes(Map<String, ?> attributes) {
        attributes.forEach(this::attribute);
        return flag(false);
    }
}
