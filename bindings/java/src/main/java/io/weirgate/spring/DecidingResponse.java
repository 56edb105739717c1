package io.weirgate.spring;

import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.io.PrintWriter;
import org.springframework.http.HttpHeaders;

/** Decides the request, if the later filter has not, as soon as anything starts to write a response. */
final class DecidingResponse extends HttpServletResponseWrapper {
    private final DeferredDecision deferred;

    DecidingResponse(HttpServletResponse response, DeferredDecision deferred) {
        super(response);
        this.deferred = deferred;
    }

    /** Decides before a challenge is added: on a refusal, it would reveal that the password was wrong. */
    private void decideIfChallenge(String header) {
        if (HttpHeaders.WWW_AUTHENTICATE.equalsIgnoreCase(header)) {
            deferred.decide();
        }
    }

    @Override
    public void setHeader(String name, String value) {
        decideIfChallenge(name);
        super.setHeader(name, value);
    }

    @Override
    public void addHeader(String name, String value) {
        decideIfChallenge(name);
        super.addHeader(name, value);
    }

    @Override
    public void sendError(int status) throws IOException {
        deferred.decide();
        super.sendError(status);
    }

    @Override
    public void sendError(int status, String message) throws IOException {
        deferred.decide();
        super.sendError(status, message);
    }

    @Override
    public void sendRedirect(String location) throws IOException {
        deferred.beforeRedirect();
        super.sendRedirect(location);
    }

    @Override
    public void flushBuffer() throws IOException {
        deferred.decide();
        super.flushBuffer();
    }

    @Override
    public ServletOutputStream getOutputStream() throws IOException {
        deferred.decide();
        return super.getOutputStream();
    }

    @Override
    public PrintWriter getWriter() throws IOException {
        deferred.decide();
        return super.getWriter();
    }
}
