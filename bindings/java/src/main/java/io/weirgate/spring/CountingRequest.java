package io.weirgate.spring;

import jakarta.servlet.ReadListener;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletInputStream;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.Part;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Collection;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.springframework.http.MediaType;
import org.springframework.util.StringUtils;

/** Measures a request's body, for rules that cost {@code request_bytes}. */
final class CountingRequest extends HttpServletRequestWrapper {
    private final AtomicLong read = new AtomicLong();
    private volatile long inParts;
    private BufferedReader reader;

    CountingRequest(HttpServletRequest request) {
        super(request);
    }

    /** The declared length or, for a chunked body, what was read. The container reads parts and forms by itself. */
    long bytes() {
        if (getContentLengthLong() >= 0) {
            return getContentLengthLong();
        }
        boolean form = StringUtils.startsWithIgnoreCase(getContentType(), MediaType.APPLICATION_FORM_URLENCODED_VALUE);
        return Math.max(read.get(), form ? inForm() : inParts);
    }

    private long inForm() {
        return getParameterMap().entrySet().stream()
                .flatMap(field -> Stream.of(field.getValue()).map(field.getKey()::concat))
                .mapToLong(String::length)
                .sum();
    }

    @Override
    public Collection<Part> getParts() throws IOException, ServletException {
        Collection<Part> parts = super.getParts();
        inParts = parts.stream().mapToLong(Part::getSize).sum();
        return parts;
    }

    @Override
    public Part getPart(String name) throws IOException, ServletException {
        getParts();
        return super.getPart(name);
    }

    @Override
    public BufferedReader getReader() throws IOException {
        if (reader == null) {
            String charset = Objects.requireNonNullElse(getCharacterEncoding(), "ISO-8859-1");
            reader = new BufferedReader(new InputStreamReader(getInputStream(), charset));
        }
        return reader;
    }

    @Override
    public ServletInputStream getInputStream() throws IOException {
        ServletInputStream body = super.getInputStream();
        return new ServletInputStream() {
            @Override
            public int read() throws IOException {
                int next = body.read();
                read.addAndGet(next < 0 ? 0 : 1);
                return next;
            }

            @Override
            public int read(byte[] bytes, int start, int length) throws IOException {
                int count = body.read(bytes, start, length);
                read.addAndGet(Math.max(count, 0));
                return count;
            }

            @Override
            public boolean isFinished() {
                return body.isFinished();
            }

            @Override
            public boolean isReady() {
                return body.isReady();
            }

            @Override
            public void setReadListener(ReadListener listener) {
                body.setReadListener(listener);
            }
        };
    }
}
