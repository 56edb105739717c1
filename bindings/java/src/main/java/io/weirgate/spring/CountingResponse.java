package io.weirgate.spring;

import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.WriteListener;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.Writer;
import java.nio.CharBuffer;
import java.nio.charset.Charset;
import java.util.concurrent.atomic.AtomicLong;

/** Measures a response's body, for rules that cost {@code response_bytes}. */
final class CountingResponse extends HttpServletResponseWrapper {
    private final AtomicLong written = new AtomicLong();

    CountingResponse(HttpServletResponse response) {
        super(response);
    }

    long bytes() {
        return written.get();
    }

    @Override
    public ServletOutputStream getOutputStream() throws IOException {
        ServletOutputStream body = super.getOutputStream();
        return new ServletOutputStream() {
            @Override
            public void write(int next) throws IOException {
                body.write(next);
                written.incrementAndGet();
            }

            @Override
            public void write(byte[] bytes, int start, int length) throws IOException {
                body.write(bytes, start, length);
                written.addAndGet(length);
            }

            @Override
            public void flush() throws IOException {
                body.flush();
            }

            @Override
            public void close() throws IOException {
                body.close();
            }

            @Override
            public boolean isReady() {
                return body.isReady();
            }

            @Override
            public void setWriteListener(WriteListener listener) {
                body.setWriteListener(listener);
            }
        };
    }

    @Override
    public PrintWriter getWriter() throws IOException {
        PrintWriter body = super.getWriter();
        Charset charset = Charset.forName(getCharacterEncoding());
        Writer counting = new Writer() {
            @Override
            public void write(char[] text, int start, int length) {
                body.write(text, start, length);
                written.addAndGet(charset.encode(CharBuffer.wrap(text, start, length)).remaining());
            }

            @Override
            public void flush() throws IOException {
                // This flushes, and is how a handler learns that its client has left.
                if (body.checkError()) {
                    throw new IOException("cannot write the response");
                }
            }

            @Override
            public void close() {
                body.close();
            }
        };
        return new PrintWriter(counting);
    }
}
