package cloud

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
)

// The region is matched strictly, since anyone can name an S3 bucket "111122223333.dkr.ecr".
var ecrHost = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(-fips)?\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.` +
	`(?:amazonaws\.(?:com|com\.cn|eu)|on\.aws|on\.amazonwebservices\.com\.cn|amazonwebservices\.eu)$`)

type amazon struct {
	// client is nil for the SDK's own, which honours AWS_CA_BUNDLE.
	client config.HTTPClient
}

func (a amazon) login(ctx context.Context, host string) (Login, error) {
	parts := ecrHost.FindStringSubmatch(host)
	if parts == nil {
		return Login{}, fmt.Errorf("%q is no ECR host", host)
	}
	options := []func(*config.LoadOptions) error{config.WithRegion(parts[2]), config.WithHTTPClient(a.client)}
	if parts[1] != "" {
		options = append(options, config.WithUseFIPSEndpoint(aws.FIPSEndpointStateEnabled))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return Login{}, fmt.Errorf("load AWS settings: %w", err)
	}
	answer, err := ecr.NewFromConfig(settings).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return Login{}, fmt.Errorf("log in to ECR: %w", err)
	}
	for _, data := range answer.AuthorizationData {
		pair, err := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken))
		if username, password, ok := strings.Cut(string(pair), ":"); ok && err == nil {
			return Login{Username: username, Password: password, Expires: aws.ToTime(data.ExpiresAt)}, nil
		}
	}
	return Login{}, errors.New("log in to ECR: the answer holds no token")
}
